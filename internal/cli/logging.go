package cli

import (
	"context"
	"io"
	"log/slog"

	"github.com/go-logr/logr"
	"k8s.io/klog/v2"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/decom/decom/internal/config"
)

// newCommandLogger returns the logger of a short-lived command. It logs only errors, to keep the output readable.
func newCommandLogger(out io.Writer) *slog.Logger {
	return newLogger(config.LogText, out, slog.LevelError)
}

// newLogger returns decom's logger, and sends the Kubernetes libraries' errors to it. Their chatter is dropped
// at every level, since it quotes requests.
func newLogger(format config.LogFormat, out io.Writer, level slog.Level) *slog.Logger {
	options := &slog.HandlerOptions{Level: level}
	var handler slog.Handler = slog.NewTextHandler(out, options)
	if format == config.LogJSON {
		handler = slog.NewJSONHandler(out, options)
	}
	libraries := logr.FromSlogHandler(atLeast{Handler: handler, level: slog.LevelWarn})
	ctrllog.SetLogger(libraries)
	klog.SetLogger(libraries)
	return slog.New(handler)
}

type atLeast struct {
	slog.Handler
	level slog.Level
}

func (h atLeast) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= h.level && h.Handler.Enabled(ctx, level)
}

func (h atLeast) WithAttrs(attrs []slog.Attr) slog.Handler {
	return atLeast{Handler: h.Handler.WithAttrs(attrs), level: h.level}
}

func (h atLeast) WithGroup(name string) slog.Handler {
	return atLeast{Handler: h.Handler.WithGroup(name), level: h.level}
}
