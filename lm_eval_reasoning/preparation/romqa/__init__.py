"""Building RoMQA's three settings from T-REx and a Wikidata dump."""
