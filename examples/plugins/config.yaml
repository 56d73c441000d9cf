cache:
  pre_processor: shop:without_signature
  post_processor: shop:marked_as_cached
  evaluator: shop:NeverAboutRefunds
  evaluator_threshold: 0.95
  eviction: shop:TwiceUsedStays
