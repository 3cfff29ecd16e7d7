"""The private names of libraries, one module for each. No other module of `tasks` uses one.

Each module checks its names when it is imported, so a worker refuses an unfit version at its start.
"""
