"""Sources and sinks of messages: RabbitMQ, Kafka and Amazon SQS."""
