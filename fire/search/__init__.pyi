from .swarm_search_cv import SwarmSearchCV as SwarmSearchCV
