package kube

import (
	"context"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/clusterset/clusterset/internal/kube/run"
)

// longestRetryAfter bounds how long a server can make an informer wait.
const longestRetryAfter = time.Minute

// retryAfter delays an informer's next request for as long as the server's Retry-After header asks.
// The transport fills it in, because client-go's errors do not always keep the header.
type retryAfter struct{ until atomic.Pointer[time.Time] }

type retryAfterKey struct{}

// await waits until the next request is allowed, and returns the context to make it with.
func (r *retryAfter) await(ctx context.Context) context.Context {
	if until := r.until.Load(); until != nil {
		run.Sleep(ctx, time.Until(*until))
	}
	return context.WithValue(ctx, retryAfterKey{}, r)
}

// noteRetryAfter passes a response's header to the informer that made the request, if one did.
func noteRetryAfter(ctx context.Context, response *http.Response) {
	r, waiting := ctx.Value(retryAfterKey{}).(*retryAfter)
	seconds, err := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 32)
	if waiting && err == nil {
		r.until.Store(new(time.Now().Add(min(time.Duration(seconds)*time.Second, longestRetryAfter))))
	}
}
