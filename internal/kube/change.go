package kube

import (
	"context"
	"strings"
)

// Change is one write that can be shown before it is made. It is conditional on the object being as it was shown.
type Change struct {
	Action string `json:"action"`
	Object string `json:"object"`
	Diff   string `json:"diff,omitempty"`

	Apply func(context.Context) error `json:"-"`
	// Try, if it is not nil, asks the API server whether it would accept the change, and changes nothing.
	Try func(context.Context) error `json:"-"`
}

// Deletion returns the change that deletes one of a collection's objects. kind says what it is.
func Deletion(kind string, from Collection, object Ref) Change {
	return Change{
		Action: "delete",
		Object: kind + " " + strings.TrimPrefix(object.String(), "/"),
		Apply:  func(ctx context.Context) error { return IgnoreGone(from.Delete(ctx, object)) },
	}
}
