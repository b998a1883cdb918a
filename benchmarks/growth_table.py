"""Lists the rows of the growth table. A row is any `Row` at the top level of one of these modules."""

import growth_commands
import growth_controllers
import growth_scheduler
import growth_steps
from growth_rows import Row

MODULES = (growth_controllers, growth_scheduler, growth_steps, growth_commands)
ROWS = [value for module in MODULES for value in vars(module).values() if isinstance(value, Row)]
