"""The whole loop, from queries to a trained writer's texts, in one resumable command."""
