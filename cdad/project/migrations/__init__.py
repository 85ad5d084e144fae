"""All that is known of the formats of earlier releases."""
