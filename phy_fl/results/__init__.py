"""Reading, summarising and plotting results. Never imports TensorFlow."""
