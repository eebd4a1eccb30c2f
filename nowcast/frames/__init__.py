"""From records to hourly frames: counting, the store, outages and the privacy gate."""
