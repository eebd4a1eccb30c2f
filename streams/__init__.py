"""Every Kafka loop: replay, aggregator, assembler and worker."""
