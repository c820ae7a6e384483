"""Throw-away PostgreSQL servers, brokers and certificates for the tests, demo and benchmark.

Import what you need from the modules. All of it works as root or not, lives in temporary
folders, listens on this host only, and ends with the process that started it.
"""
