package starter

import (
	"context"
	"time"

	"github.com/decom/decom/internal/teardown"
)

func (s *starter) observe(context.Context, teardown.Machine) (time.Duration, error) { return 0, nil }
