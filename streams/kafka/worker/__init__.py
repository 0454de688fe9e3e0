"""What only the worker needs. A record meets these modules in this order.

    group        which partitions are this worker's
    lane         runs one partition, through all that follows
    source       reads its records, within the `allowance`
    job          takes them through the stage's agent, in `streams/topology.py`
    pace         gives each job its turns, and `watchdog` ends a step that hangs
    outbox       turns the results into records
    placement    chooses their partitions
    compression  makes them into batches
    transaction  publishes them and commits the offset, both or neither

`worker.py` starts it all.
"""
