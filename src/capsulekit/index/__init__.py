"""Makes stored text findable, by its words and by its meaning. All of it can be made again from the store."""
