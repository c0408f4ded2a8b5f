"""podmuster on one machine: a real control plane on loopback, simulated nodes, and the demo."""
