"""All our use of aiokafka beyond its documented API. Review this package to upgrade aiokafka.

Make every client with `new_producer`, `new_consumer` or `AdminClient`. Unlike aiokafka's own, they:

- share their connections, and log in again before a SASL session ends;
- never make a broker create a topic just by asking about it;
- stop waiting for a broker that has left the cluster;
- never resend a request of a transaction while the first copy might still arrive.

    clients       the producer, consumer and admin client; start here
    connections   the connection pools that those clients share
    requests      the requests that aiokafka has no method for
    batches       writing and reading Kafka's record batches

`tests/streams/kafka/client/test_internals.py` lists every private attribute that we rely on, and
names any that a new version of aiokafka has moved.
"""
