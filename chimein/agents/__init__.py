"""Agents and their delegates."""

from chimein.agents.agent import Agent
from chimein.agents.arithmetic import calculate, calculator
from chimein.agents.delegate import Answer, Delegate, Job

__all__ = ["Agent", "Answer", "Delegate", "Job", "calculate", "calculator"]
