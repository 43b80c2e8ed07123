package lab

import (
	"context"

	"github.com/decom/decom/deploy"
	"github.com/decom/decom/internal/installation"
)

// OwnQueue returns the task queue that only the workers of this server's decom poll, beside the configured one.
// The sweep's Schedule is named after it.
func (s *APIServer) OwnQueue(ctx context.Context, configured string) (string, error) {
	id, err := installation.New(s.Client, deploy.Namespace).ID(ctx)
	return id.Queue(configured), err
}
