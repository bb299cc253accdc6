package allocator

import (
	"context"
	"net/netip"

	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/internal/ledger"
	"github.com/clusterset/clusterset/internal/model"

	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
)

// claimAPI is the API server's side of the ledger. Update and remove fail unless the claim is as it was read.
type claimAPI interface {
	create(ctx context.Context, claim ledger.Claim) (*ledger.Claim, error)
	update(ctx context.Context, claim ledger.Claim) error
	remove(ctx context.Context, claim ledger.Claim) error
}

// claimClient keeps claims as IPAddress objects.
type claimClient struct {
	*kube.Client
	hub string // the hub's namespace, or ""
}

func (c claimClient) create(ctx context.Context, claim ledger.Claim) (*ledger.Claim, error) {
	object, err := c.NetworkingV1().IPAddresses().Create(ctx, claim.Object(c.hub), metav1.CreateOptions{})
	if err != nil {
		return nil, err
	}
	return ledger.ReadClaim(object, c.hub), nil
}

func (c claimClient) update(ctx context.Context, claim ledger.Claim) error {
	patch, err := claim.Patch()
	if err == nil {
		_, err = c.NetworkingV1().IPAddresses().Patch(ctx, claim.Addr.String(), types.MergePatchType, patch, metav1.PatchOptions{})
	}
	return err
}

func (c claimClient) remove(ctx context.Context, claim ledger.Claim) error {
	return c.NetworkingV1().IPAddresses().Delete(ctx, claim.Addr.String(), ledger.Unchanged(claim.UID, claim.Version))
}

// feed watches all IPAddress objects, since anyone's blocks its address, and keeps those that matter.
func (c claimClient) feed(into *claims, inPool func(netip.Addr) bool) kube.Feed[*networkingv1.IPAddress, ledger.Claim] {
	return kube.Feed[*networkingv1.IPAddress, ledger.Claim]{
		Collection: ledger.Addresses(c.Client, ""), Sink: into, Report: into.report,
		Convert: func(object *networkingv1.IPAddress) *ledger.Claim {
			if claim := ledger.ReadClaim(object, c.hub); !claim.Foreign || inPool(claim.Addr) {
				return claim
			}
			return nil
		},
	}
}

// claims is the ledger, indexed by owner. A write returns once the mirror shows it, and so every write made before it.
type claims struct {
	*mirror[ledger.Claim, model.Key]
	api claimAPI
}

func newClaims(api claimAPI, changed func(old, next *ledger.Claim)) *claims {
	return &claims{api: api, mirror: newMirror(func(claim *ledger.Claim) []model.Key {
		if claim.Foreign {
			return nil
		}
		return []model.Key{claim.Owner}
	}, changed)}
}

func claimKey(addr netip.Addr) model.Key { return model.Key{Name: addr.String()} }

func (c *claims) at(addr netip.Addr) *ledger.Claim { return c.get(claimKey(addr)) }

// create takes the lock on an address. If another was quicker, the mirror shows whose it is by the time the error returns.
func (c *claims) create(ctx context.Context, claim ledger.Claim) (*ledger.Claim, error) {
	created, err := c.api.create(ctx, claim)
	if apierrors.IsAlreadyExists(err) {
		_ = c.await(ctx, claimKey(claim.Addr), func(now *ledger.Claim) bool { return now != nil }) // it may be gone again
	}
	if err != nil {
		return nil, err
	}
	return created, c.await(ctx, claimKey(claim.Addr), func(now *ledger.Claim) bool { return now != nil && now.UID == created.UID })
}

func (c *claims) update(ctx context.Context, claim ledger.Claim) error {
	if err := c.api.update(ctx, claim); err != nil {
		return err
	}
	return c.superseded(ctx, claim)
}

func (c *claims) remove(ctx context.Context, claim ledger.Claim) error {
	if err := c.api.remove(ctx, claim); err != nil {
		return err
	}
	return c.superseded(ctx, claim)
}

func (c *claims) superseded(ctx context.Context, claim ledger.Claim) error {
	return c.await(ctx, claimKey(claim.Addr), func(now *ledger.Claim) bool { return now == nil || now.Version != claim.Version })
}

// newer compares two resourceVersions of one resource.
func newer(a, b string) bool {
	order, err := resourceversion.CompareResourceVersion(a, b)
	return err == nil && order > 0
}
