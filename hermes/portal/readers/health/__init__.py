"""Gateways, services, ports and disks."""
