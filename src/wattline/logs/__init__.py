"""Files of measurements that other tools and people wrote."""
