"""The queries of `search_quality`, fixed before the ranking was tuned. Do not edit them."""

from typing import NamedTuple


class Topic(NamedTuple):
    name: str  # The class query.
    paraphrase: str  # Shares no word with the name or the datasets' names for the class.
    classes: tuple[str, ...]  # UCM's and RSICD's classes that count as right, in lower case.


TOPICS = [
    Topic("airport", "jets at a terminal", ("airport", "airplane")),
    Topic("bare land", "barren dirt", ("bareland",)),
    Topic("baseball field", "softball pitch", ("baseballfield", "baseballdiamond")),
    Topic("beach", "sandy seashore", ("beach",)),
    Topic("bridge", "road crossing over water", ("bridge",)),
    Topic("church", "cathedral", ("church",)),
    Topic("commercial area", "downtown office towers", ("commercial",)),
    Topic("dense residential", "tightly packed homes", ("denseresidential",)),
    Topic("desert", "sand dunes", ("desert",)),
    Topic("farmland", "crops", ("farmland", "agricultural")),
    Topic("forest", "thick woods", ("forest",)),
    Topic("golf course", "fairway with bunkers", ("golfcourse",)),
    Topic("harbor", "marina", ("harbor", "port")),
    Topic("industrial area", "factories and warehouses", ("industrial",)),
    Topic("intersection", "crossroads", ("intersection",)),
    Topic("meadow", "grassy pasture", ("meadow",)),
    Topic("mobile home park", "trailers and caravans", ("mobilehomepark",)),
    Topic("mountain", "rugged peaks and ridges", ("mountain",)),
    Topic("parking lot", "rows of stationary vehicles", ("parking", "parkinglot")),
    Topic("playground", "running track and soccer pitch", ("playground", "playfields")),
    Topic("pond", "small lake", ("pond",)),
    Topic("railway station", "train depot", ("railwaystation",)),
    Topic("resort", "holiday hotel with swimming pools", ("resort",)),
    Topic("river", "winding stream", ("river",)),
    Topic("runway", "landing strip", ("runway",)),
    Topic("school", "university campus", ("school",)),
    Topic("sparse residential", "isolated house", ("sparseresidential",)),
    Topic("stadium", "sports arena", ("stadium",)),
    Topic("storage tanks", "oil silos", ("storagetanks",)),
    Topic("viaduct", "highway interchange", ("viaduct", "overpass")),
]

# No model trained on these datasets has words for these, so each should find nothing.
ABSENT = [
    "giraffe", "pizza", "a man riding a bicycle", "glacier", "wind turbines",
    "solar panels", "cemetery", "wildfire smoke", "sheep", "quarterly tax report",
]  # fmt: skip
