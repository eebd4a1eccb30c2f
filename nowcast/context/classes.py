"""The classes that OpenStreetMap's tags fall into."""

from collections.abc import Mapping, Sequence

from nowcast.city.layers import Theme

UNKNOWN = "unknown"
OTHER = "other"


def _by_tag(**classes: str) -> dict[str, str]:
    return {tag: name for name, tags in classes.items() for tag in tags.split()}


BUILDINGS = _by_tag(
    residential="house detached semidetached_house apartments residential terrace bungalow dormitory",
    commercial="retail commercial office supermarket kiosk hotel",
    industrial="industrial warehouse",
    public="school university college kindergarten hospital church chapel public civic government "
    "train_station",
    agricultural="barn stable farm_auxiliary greenhouse cowshed",
    ancillary="garage garages shed roof carport hut allotment_house",
)
LAND_USE = _by_tag(
    residential="residential garages",
    commercial="commercial",
    retail="retail marketplace fuel",
    industrial="industrial port depot quarry landfill works wastewater_plant substation plant",
    education="education school college university kindergarten",
    health="hospital clinic nursing_home social_facility",
    civic="civic civil civic_admin institutional religious place_of_worship community_centre police "
    "fire_station townhall prison military",
    farmland="farmland meadow orchard vineyard farm",
    farmyard="farmyard greenhouse_horticulture plant_nursery",
    allotments="allotments",
    green="grass park garden village_green recreation_ground cemetery grave_yard common grassland",
    forest="forest wood scrub heath nature_reserve",
    sport="pitch sports_centre stadium golf_course playground",
    water="water basin reservoir wetland",
    parking="parking",
    transport="railway aerodrome bus_station",
    construction="construction brownfield greenfield",
)
ROADS = _by_tag(
    motorway="motorway motorway_link trunk trunk_link",
    main="primary primary_link secondary secondary_link",
    tertiary="tertiary tertiary_link",
    minor="unclassified road busway",
    residential="residential living_street",
    service="service",
    driveway="driveway",
    parking_aisle="parking_aisle drive-through",
    track="track bridleway",
    pedestrian="pedestrian",
    footway="footway path steps cycleway",
)
POIS = _by_tag(
    food="restaurant cafe fast_food food_court ice_cream",
    nightlife="bar pub nightclub biergarten casino",
    shop="shop marketplace supermarket convenience",
    office="office bank post_office bureau_de_change",
    craft="craft fuel car_wash car_rental",
    education="school college university kindergarten library childcare",
    health="healthcare hospital clinic doctors dentist pharmacy veterinary nursing_home social_facility",
    civic="townhall police fire_station courthouse community_centre embassy public_building",
    worship="place_of_worship",
    leisure="cinema theatre arts_centre museum gallery attraction sports_centre fitness_centre stadium",
    lodging="hotel hostel guest_house motel",
    transit="bus_stop bus_station station halt tram_stop subway_entrance taxi ferry_terminal bicycle_rental",
    parking="parking parking_entrance parking_space bicycle_parking motorcycle_parking charging_station",
    street_furniture="bench waste_basket drinking_water telephone post_box vending_machine recycling clock "
    "atm toilets fountain shelter",
)
CLASSES: dict[Theme, dict[str, str]] = {"land_use": LAND_USE, "roads": ROADS, "pois": POIS}


def building_classes(added: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """The class of each `building` tag, with the user's additions."""
    return BUILDINGS | {tag.strip().lower(): name for name, tags in added.items() for tag in tags}
