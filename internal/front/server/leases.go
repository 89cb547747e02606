package server

import "github.com/warmpool/warmpool/internal/service/api"

const leasePath = "/v1/leases/{name}"

func leaseRoutes(leases api.Leases) []route {
	named := func(id, at, summary string, do func(*call) error) route {
		return route{id: id, at: at, summary: summary, params: []*api.Param{nameParam}}.
			with(answer(func(c *call) (none, error) { return none{}, do(c) }))
	}
	return []route{
		route{id: "acquireLease", at: "POST /v1/leases", summary: "Borrow a clean container"}.
			with(exchange(maxSmallBody, func(c *call, options api.LeaseOptions) (api.Lease, error) {
				return leases.Acquire(c.ctx(), options)
			})),
		named("keepLeaseAlive", "POST "+leasePath+"/keepalive", "Put off a lease's idle timeout",
			func(c *call) error { return leases.KeepAlive(c.ctx(), c.name()) }),
		named("releaseLease", "DELETE "+leasePath, "Give a container back",
			func(c *call) error { return leases.Release(c.name()) }),
	}
}
