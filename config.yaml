# memoproxy's settings, each at its default. No file is needed: keep only what you change.
# Flags beat the environment (MEMOPROXY_CACHE__MAX_ENTRIES sets cache.max_entries), which beats this file.

server:
  # Any other than a loopback address needs auth.keys or auth.passthrough.
  host: 127.0.0.1
  port: 6366
  # Other hosts and origins than loopback's are refused; these origins get CORS. Containers send host.docker.internal.
  allowed_hosts: []
  allowed_origins: []
  # Seconds that the cache and the memory may take, before the upstream call and again after it.
  # Past that, the request goes on without them and is marked as degraded.
  deadline: 2.0
  # Forwards every request unchanged, and only reports what would have hit and what would have been injected.
  shadow: false
  # For replicas: api serves requests, worker does the embedding and the upkeep, and all does both.
  role: all
  # For replicas: the number of processes that share the port.
  workers: 1

upstream:
  # Any OpenAI-compatible server, such as http://127.0.0.1:11434/v1 for Ollama.
  base_url: https://api.openai.com/v1
  # Sent upstream in place of the client's key. Better set as MEMOPROXY_UPSTREAM__API_KEY.
  api_key:
  # Where /v1/messages goes, and the key for it. Empty: Anthropic's own, or base_url if that has been changed.
  anthropic_base_url:
  anthropic_api_key:
  # Seconds of silence after which a call is given up.
  timeout: 600
  # More forwarded headers that say neither who asks nor what answers, such as x-build-*. Any that the proxy does not
  # know keeps requests that differ in it from sharing an answer.
  neutral_headers: []

# Models that go through LiteLLM's Router, in LiteLLM's own format. Any other goes to the upstream.
# They need the extra litellm.
model_list: []
#  - model_name: claude
#    litellm_params:
#      model: anthropic/claude-sonnet-4-5
#      api_key: os.environ/ANTHROPIC_API_KEY
router_settings: {}
#  fallbacks: [{claude: [another-model-name]}]

auth:
  # The keys that clients must use. Without any, each client's key is forwarded and is a tenant of its own.
  keys: []
  #  - {key: choose-a-long-random-key, tenant: shop, profile: faq}
  # Verified short-lived tokens, beside those keys or in their place.
  jwt: null
  #  issuer: https://login.microsoftonline.com/TENANT-ID/v2.0
  #  audience: api://my-app
  #  keys: https://login.microsoftonline.com/TENANT-ID/discovery/v2.0/keys  # or a file
  #  secret: null  # in place of `keys`, for tokens that your own app signs with HS256
  #  tenant_claim: tid  # without it, all tokens open one tenant
  #  user_claim: oid  # `sub` by default; null lets each request name its user
  # Lets the proxy listen beyond loopback without keys, if it holds no provider's key.
  passthrough: false
  # What all forwarded keys together may send to be stored, before the upstream has answered a request with them.
  trial_mb: 64

identity:
  # Headers that name the user, after /u/NAME/v1 and X-Memo-User.
  user_headers: [X-OpenWebUI-User-Id, X-LiteLLM-End-User-Id, X-LiteLLM-Customer-Id, X-SM-User-Id]

embedder:
  # A Hugging Face name, a folder, a model_name in model_list, or module:attribute.
  # Changing it rebuilds the vectors.
  model: ibm-granite/granite-embedding-107m-multilingual
  # ONNX Runtime's execution provider for the embedder, such as CUDAExecutionProvider with onnxruntime-gpu.
  provider: CPUExecutionProvider
  # The cores that a question may use while nothing else is being embedded. On a busy host, 1 is better.
  threads: 2
  # Where converted models are kept. The default is the platform's cache folder.
  # cache_dir: ~/.cache/memoproxy/models

cache:
  # semantic, exact or off.
  mode: semantic
  max_entries: 100000
  # An entry's lifetime in seconds. A hit does not extend it.
  ttl: 86400
  # forgetting_curve, lru, lfu, fifo or module:attribute.
  eviction: forgetting_curve
  # The lifetime of an answer to a live question, such as one about a price, a score or the weather.
  present_ttl: 300
  # user, or tenant: answers made without any memory also serve the tenant's other users.
  share: user
  # The least cosine that a candidate needs before the guards see it.
  # Empty: 0.8 with the default embedder, which never hits below that; 0.65 with paraphrase-multilingual-MiniLM-L12-v2;
  # and 0.9 with any other. Each model has its own scale. `memoproxy calibrate` helps to choose.
  threshold:
  # The least threshold that a request may ask for.
  threshold_floor: 0.6
  # A request above this temperature, with no seed, wants variety and bypasses the cache.
  max_temperature: 1.0
  # For chat UIs: within this many seconds, a user's repeat of their latest request gets a fresh answer.
  regenerate_window: 0
  # Which of images, speech and transcriptions are cached, exactly. Embeddings always are.
  media: []
  # The room for those and for embeddings. The least recently used go first.
  max_blob_mb: 1024
  # A model that judges near misses in the background, and audits this share of the semantic hits.
  judge:
  audit_rate: 0.05
  # The share of wrong semantic hits that you will bear, such as 0.03. The judge's audits then steer each scope's bar.
  max_error:
  # Plug-ins, each as module:attribute. See examples/plugins.
  evaluator:
  evaluator_threshold: 0.8
  pre_processor:
  post_processor:

memory:
  # auto, on, off, read-only or write-only. auto is on, except for tasks such as JSON extraction.
  mode: auto
  # Whose memory a request on plain /v1 uses if it names no user. Empty: it has none. Set this only if all such
  # requests are one person's. The user of /me/v1 is always "default".
  default_user:
  # For each user.
  max_memories: 100000
  # The most that one block of memories adds to a prompt.
  max_tokens: 1000
  # As for the cache.
  eviction: forgetting_curve
  # Trims a longer history to this many tokens. The dropped steps are recalled when they bear on the latest ones,
  # or with context_mode: summary are summarised.
  context_tokens:
  context_mode: recall
  # A model that finds more facts, writes the summaries, and plans the searches of the strategies agent and browsenet.
  llm: null
  # The seconds that it gets to plan a search, and to read an exchange in the background.
  llm_deadline: 3.0
  llm_timeout: 30.0
  # Whether standing instructions go with every chat, and the user's notes with every personal request.
  # With false, a request gets only what matches it.
  portrait: true
  # The zone of the dates in a block, such as Asia/Tokyo. The default is the host's.
  timezone: null
  # Suggests that the model ask the user, where two facts conflict or none answers a question about them.
  clarify: false
  # Retention is exp(-t / (time_scale * strength)), with t in seconds since the last recall.
  time_scale: 86400
  # Forgets a memory whose retention is below this. At 0, nothing is forgotten before max_memories.
  forget_below: 0
  # Any number: forgets at random, keeping each memory with the chance of its retention.
  forget_seed: null
  # A file from bench/fit_ranker.py, in place of the ranker that is shipped.
  ranker: null
  # Optional models, each a hub name or a folder. These two read English only:
  # cross-encoder/ms-marco-MiniLM-L6-v2 reorders the best results, and dslim/bert-base-NER finds more names.
  reranker: null
  recogniser: null

storage:
  # The default is the platform's data folder.
  # data_dir: ~/.local/share/memoproxy
  # With both of these, any number of replicas share the data, and none uses data_dir. They need the extra cluster.
  # Such as postgresql://user:password@host:5432/memoproxy. The default is SQLite, in data_dir.
  database_url: null
  # Such as http://user:password@host:19530. The default is Milvus Lite, in data_dir.
  milvus_uri: null
  # Each process's RAM for the busy users' vectors and graphs. At 0, every search goes to Milvus.
  ram_mb: 2048

# Named sets of controls, chosen by a key in auth.keys or by the base URL /p/NAME/v1. chat-ui, faq and agent are built in.
profiles: {}
#  support: {cache: {ttl: 3600}, memory: {spaces: [handbook]}}

observability:
  # text or json; and debug, info (a line for each request) or warning.
  log_format: text
  log_level: info
  # Seconds for which a request can be explained and rated.
  trace_ttl: 604800
  # Beyond this many, the oldest go early. Empty means ten for each of cache.max_entries, and at least 300.
  max_traces:
  # An OpenTelemetry collector, such as http://127.0.0.1:4318. Needs the extra otel.
  otlp_endpoint:
  # Dollars for a million tokens, where the list of genai-prices lacks a model or you pay another price.
  prices: {}
  #  llama3: {input: 0.2, output: 0.6}
  #  claude: {input: 3, output: 15, cache_read: 0.3, cache_write: 3.75}
