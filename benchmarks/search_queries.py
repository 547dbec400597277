"""The queries of `search_quality`, fixed before the ranking was tuned. Do not edit them."""

# For each of GROUND's tags, other words for it. None holds the tag's name.
PARAPHRASES = {
    "houses": "family dwellings", "apartments": "multi-storey flats", "settlement": "informal housing",
    "buildings": "office premises", "industrial": "manufacturing plant", "farmyard": "agricultural sheds",
    "greenhouses": "glasshouses", "solar": "photovoltaic arrays", "tanks": "oil storage drums",
    "turbine": "windmill", "construction": "land being developed", "quarry": "gravel pit",
    "cemetery": "burial ground", "ruins": "storm damage", "road": "paved street",
    "highway": "expressway", "track": "unpaved lane", "parking": "lot full of cars",
    "railway": "train lines", "bridge": "span over a gap", "airfield": "aerodrome",
    "aircraft": "parked jets", "harbor": "moorings", "boats": "vessels",
    "pool": "somewhere to swim", "court": "tennis", "pitch": "sports ground",
    "baseball": "ballpark", "stadium": "arena", "golf": "fairways and bunkers",
    "park": "public gardens", "forest": "thick woodland", "trees": "oaks and pines",
    "orchard": "fruit growing in rows", "cropland": "arable farming", "grass": "turf",
    "scrub": "low shrubland", "wetland": "boggy fen", "bare": "exposed soil",
    "rock": "stony crags", "burnt": "wildfire scar", "snow": "wintry white ground",
    "river": "winding waterway", "lake": "small reservoir", "water": "open ocean",
    "beach": "sandy seashore", "flood": "inundated land", "cloud": "overcast sky",
    "town": "urban area",
}  # fmt: skip

ABSENT = [
    "giraffe", "birthday cake", "volcano erupting", "space shuttle", "pyramids", "roller coaster",
    "submarine", "hot air balloon", "penguin colony", "chess board", "nuclear reactor", "igloo",
    "lighthouse", "ski jump", "coral reef", "medieval castle", "circus tent", "oil rig",
    "telescope", "traffic jam of camels",
]  # fmt: skip
