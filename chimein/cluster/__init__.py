"""Any number of servers on one NATS store. Each room runs on one of them, and all of them serve it."""
