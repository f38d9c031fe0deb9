"""Santamaria-Pang et al.: adversarial attacks with time-scale representations."""
