"""Workflows: what a file or a command asks for, checked in full and then run step by step."""
