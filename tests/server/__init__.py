"""`lakemoor serve`, through the clients that people already have."""
