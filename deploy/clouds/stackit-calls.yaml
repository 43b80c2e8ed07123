# Every request that decom sends to STACKIT. It uses the key of the MachineClass, so it needs no account of its own.
# Use this list for a review, or for an egress proxy.
token: # below https://service-account.api.stackit.cloud
  - POST /token
iaas: # below https://iaas.api.stackit.cloud/v2/projects/{project}/regions/{region}
  - GET /networks/{network}
  - DELETE /networks/{network}/nics/{id}
  - GET /nics
  - GET /servers
  - GET /servers/{id}
  - DELETE /servers/{id}
  - GET /volumes
