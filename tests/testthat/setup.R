withr::local_options(steadyboost.nthread = 2, .local_envir = teardown_env())

# Otherwise callr consumes the SIGCHLD signals by which parallel detects that its forks have exited.
withr::local_envvar(PROCESSX_NOTIFY_OLD_SIGCHLD = "true", .local_envir = teardown_env())
