# Every request that decom sends to Hetzner. A Cloud token is either Read or Read & Write, and a Robot user may do
# everything, so Hetzner cannot enforce this list. Use it for a review, or for an egress proxy.
cloud: # below https://api.hetzner.cloud/v1
  - GET /actions
  - GET /load_balancers/{id}
  - POST /load_balancers/{id}/actions/add_target
  - POST /load_balancers/{id}/actions/remove_target
  - GET /primary_ips/{id}
  - GET /servers/{id}
  - DELETE /servers/{id}
  - POST /servers/{id}/actions/poweron
  - POST /servers/{id}/actions/reboot
  - POST /servers/{id}/actions/reset
robot: # below https://robot-ws.your-server.de
  - GET /reset/{id}
  - POST /reset/{id}
  - GET /server/{id}
