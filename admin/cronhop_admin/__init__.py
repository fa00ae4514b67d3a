"""The cronhop server: store, scheduler, services, web interface and command line."""
