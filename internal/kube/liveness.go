package kube

import (
	"bytes"
	"context"
	"net/http"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"
)

// A Lease's renewTime comes from its holder's clock, which may differ from the reader's by any amount. So a one-time reader uses only the
// API server's clock: it compares when the server stored the renewal with the time that the server gives now.

// Renewal is when an API server last took a Lease's renewal, by its own clock and to the second.
type Renewal struct{ At time.Time }

// RenewalOf reads a Lease's Renewal from the entry of managedFields that owns renewTime.
func RenewalOf(lease *coordinationv1.Lease) Renewal {
	for _, entry := range lease.ManagedFields {
		if entry.Time != nil && entry.FieldsV1 != nil && bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:renewTime"`)) {
			return Renewal{entry.Time.Time}
		}
	}
	return Renewal{}
}

// Lapsed reports whether the renewal is more than life before now, which is from Client.Now.
func (r Renewal) Lapsed(now time.Time, life time.Duration) bool { return now.Sub(r.At) > life }

// Now returns the time by the API server's clock, to the second.
func (c *Client) Now(ctx context.Context) (time.Time, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.Discovery().RESTClient().Get().AbsPath("/version").URL().String(), nil)
	if err != nil {
		return time.Time{}, err
	}
	response, err := c.http.Do(request)
	if err != nil {
		return time.Time{}, err
	}
	defer response.Body.Close()
	return http.ParseTime(response.Header.Get("Date"))
}

// LeaderOf returns NAMESPACE/HOLDER for the first of some leader-election Leases that is held and has not lapsed, or "".
func (c *Client) LeaderOf(ctx context.Context, leases []*coordinationv1.Lease) (string, error) {
	if len(leases) == 0 {
		return "", nil
	}
	now, err := c.Now(ctx)
	if err != nil {
		return "", err
	}
	for _, lease := range leases {
		holder := ptr.Deref(lease.Spec.HolderIdentity, "")
		life := time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 0)) * time.Second
		if holder != "" && !RenewalOf(lease).Lapsed(now, life) {
			return lease.Namespace + "/" + holder, nil
		}
	}
	return "", nil
}
