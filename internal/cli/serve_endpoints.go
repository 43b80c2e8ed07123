package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/decom/decom/internal/config"
)

const requestTimeout = 10 * time.Second

// endpoints serve a service's metrics and probes. Neither probe looks at Temporal: a restart would not bring it
// back, and an unready Pod would hold up rollouts and drop out of the scrapes that report the outage.
type endpoints struct {
	registry *prometheus.Registry
	ready    atomic.Bool
	servers  []*http.Server
}

// openEndpoints listens on the addresses that are configured, and on no other.
func openEndpoints(ctx context.Context, settings config.Settings, logger *slog.Logger) (*endpoints, error) {
	e := &endpoints{registry: prometheus.NewRegistry()}
	e.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))

	routes := map[string]*http.ServeMux{settings.MetricsAddress: http.NewServeMux(), settings.ProbeAddress: http.NewServeMux()}
	routes[settings.MetricsAddress].Handle("GET /metrics", promhttp.HandlerFor(e.registry, promhttp.HandlerOpts{}))
	routes[settings.ProbeAddress].Handle("GET /healthz", probeHandler(func() bool { return true }))
	routes[settings.ProbeAddress].Handle("GET /readyz", probeHandler(e.ready.Load))
	delete(routes, "")

	for address, handler := range routes {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
		if err != nil {
			e.close()
			return nil, fmt.Errorf("cannot serve on %s: %w. Fix: choose another --metrics-address or --probe-address", address, err)
		}
		server := &http.Server{
			Handler: handler, ReadTimeout: requestTimeout, WriteTimeout: requestTimeout, IdleTimeout: 2 * time.Minute,
			ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
		}
		e.servers = append(e.servers, server)
		logger.Info("Listening", "address", listener.Addr().String(), "metrics", address == settings.MetricsAddress, "probes", address == settings.ProbeAddress)
		go func() {
			if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
				logger.Error("Stopped listening", "address", address, "error", err.Error())
			}
		}()
	}
	return e, nil
}

func probeHandler(passes func() bool) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if !passes() {
			http.Error(w, "starting or shutting down", http.StatusServiceUnavailable)
			return
		}
		_, _ = io.WriteString(w, "ok\n")
	}
}

func (e *endpoints) close() {
	for _, server := range e.servers {
		_ = server.Close()
	}
}
