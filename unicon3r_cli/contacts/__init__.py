"""The UniCon3R paper's contact pathway, for any host. The name `contact` is the API's function."""
