"""The decisions of a run. They read the log and add events, and do no I/O."""
