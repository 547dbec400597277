import geopandas

FORMATS = [".parquet", ".gpkg", ".geojson", ".csv"]


def read(file):
    if file.suffix == ".parquet":
        return geopandas.read_parquet(file)
    return geopandas.read_file(file, layer=0)
