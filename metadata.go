package clusterset

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/clusterset/clusterset/internal/dns/answer"

	"github.com/coredns/coredns/plugin/metadata"
	"github.com/coredns/coredns/request"
)

type reasonKey struct{}

// Metadata implements metadata.Provider. The reason is known only once the query has been answered.
func (h *handler) Metadata(ctx context.Context, state request.Request) context.Context {
	// The name is looked up when a value is first asked for, by which time rewrite may have changed it.
	find := sync.OnceValue(func() *answer.Name {
		name, _ := h.responder.Find(h.view.Load(), state.Req.Question[0].Name)
		return &name
	})
	reason := &atomic.Pointer[answer.Reason]{}
	reason.Store(new(answer.Reason))
	metadata.SetValueFunc(ctx, pluginName+"/namespace", func() string { return find().Key.Namespace })
	metadata.SetValueFunc(ctx, pluginName+"/service", func() string { return find().Key.Name })
	metadata.SetValueFunc(ctx, pluginName+"/cluster", func() string {
		node := find().Node
		if node != nil {
			return node.Cluster
		}
		return ""
	})
	metadata.SetValueFunc(ctx, pluginName+"/reason", func() string { return string(*reason.Load()) })
	return context.WithValue(ctx, reasonKey{}, reason)
}

func noteReason(ctx context.Context, reason answer.Reason) {
	if reason == "" {
		return
	}
	noted, ok := ctx.Value(reasonKey{}).(*atomic.Pointer[answer.Reason])
	if ok {
		noted.Store(new(reason))
	}
}
