"""The TOML files that people write: policies, mappings and receivers."""

import tomllib
from pathlib import Path

from pydantic import BaseModel

from stream_app.errors import InputError, checked

MAX_BYTES = 4_000_000


def read_toml[Model: BaseModel](path: Path, model: type[Model]) -> Model:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise InputError(f"it is larger than the limit of {MAX_BYTES:,} bytes")
        return checked(model, tomllib.loads(content.decode("utf-8-sig")))
    except OSError as error:
        problem = error.strerror
    except UnicodeDecodeError:
        problem = "it is not UTF-8 text: save it as UTF-8"
    except tomllib.TOMLDecodeError as error:
        problem = f'not TOML, in which text and "95%" need quotes: {error}'
    except RecursionError:
        problem = "its lists or tables are nested too deeply"
    except InputError as error:
        problem = str(error)
    except ValueError:  # the only other one that tomllib lets through
        problem = "a number has thousands of digits"
    raise InputError(f"{path}: {problem}")
