"""Agents and their delegates."""

from chimein.agents.agent import Agent
from chimein.agents.arithmetic import calculate, calculator
from chimein.agents.delegate import Answer, Delegate, Job
from chimein.agents.mcp import McpServer
from chimein.agents.reminding import reminders
from chimein.agents.routing import Router, warm_router
from chimein.agents.tool_user import keep_open, tool_user
from chimein.agents.tools import Tool, tool

__all__ = [
    "Agent",
    "Answer",
    "Delegate",
    "Job",
    "McpServer",
    "Router",
    "Tool",
    "calculate",
    "calculator",
    "keep_open",
    "reminders",
    "tool",
    "tool_user",
    "warm_router",
]
