# A few thousand images on a laptop. The values are the defaults in schemas/recipe.schema.json.
name: default
