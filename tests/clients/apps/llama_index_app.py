from calls import serve
from llama_index.core import MockEmbedding, VectorStoreIndex
from llama_index.core.schema import TextNode
from llama_index.llms.openai import OpenAI

llm = OpenAI(model="gpt-4o-mini")


def rag(question, passages):
    index = VectorStoreIndex([TextNode(text=each) for each in passages], embed_model=MockEmbedding(embed_dim=8))
    return str(index.as_query_engine(llm=llm).query(question))


serve(rag)
