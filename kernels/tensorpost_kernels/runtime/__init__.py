"""The state of this process: its cores, its caches, and the jobs that it runs."""
