"""The worker: the long-running process that gives each record its verdict, exactly once.

`worker.py` starts everything. A record then passes through these modules, in this order:

    group        finds out which partitions belong to this worker
    lane         reads one partition, and commits the results in order
    job          takes some records through their stage's agent, and makes their model calls
    pool         hands the job's task to a child process, and replaces children that die
    process      talks to one child by the `protocol`, and enforces its time and memory limits
    child        runs inside the child, and takes the repair steps
    outbox       turns the results into records to publish, also inside the child
    transaction  publishes those records and commits the input's offset, atomically

`offsets` decides where a new gate starts to read. `monitor` has the log and the metrics, and
`traces` follows one repair across workers.
"""
