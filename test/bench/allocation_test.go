//go:build linux

package bench

import (
	"fmt"
	"net/netip"
	"testing"
	"time"

	"github.com/clusterset/clusterset/internal/hub/ledger"
	"github.com/clusterset/clusterset/internal/kube"
	"github.com/clusterset/clusterset/test/bed"
	"github.com/clusterset/clusterset/test/figures"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// BenchmarkAllocation times the plugin from its launch, against a claim and a patch per import from as many writers as it has.
func BenchmarkAllocation(b *testing.B) {
	const count = 1000
	r := newRig(b)
	create := func(namespace string) []*kube.ServiceImport {
		imports := make([]*kube.ServiceImport, count)
		bed.Must(b, bed.InParallel(count, writers, func(i int) (err error) {
			imports[i], err = r.Imports.Create(b.Context(), &kube.ServiceImport{ServiceImport: *bed.Import(fmt.Sprint(namespace, "/svc-", i))})
			return err
		}))
		return imports
	}
	create("ns-0")
	program := binary(b)
	began := time.Now()
	server := bed.Launch(b, bed.Block("clusterset {\nkubeconfig "+r.Kubeconfig+"\nallocate 243.0.0.0/16\n}"), program)
	bed.Eventually(b, func() error {
		return bed.Equal("assigned", server.Metric("allocations_total", `outcome="assigned"`), count)
	})
	assigning := time.Since(began)
	server.Stop()

	imports := create("ns-1")
	began = time.Now()
	bed.Must(b, bed.InParallel(count, writers, func(i int) error {
		claim := ledger.Claim{
			Addr:  netip.AddrFrom4([4]byte{243, 1, byte(i >> 8), byte(i)}),
			Owner: bed.Key("ns-1/" + imports[i].Name),
			State: ledger.Held,
		}
		if _, err := r.NetworkingV1().IPAddresses().Create(b.Context(), claim.Object(""), metav1.CreateOptions{}); err != nil {
			return err
		}
		return r.SetImportIPs(b.Context(), claim.Owner, imports[i].ResourceVersion, []string{claim.Addr.String()}, nil)
	}))
	figures.NewTable().Ratio(
		"assigning 1,000 imports, against their 2,000 plain writes",
		"s",
		assigning.Seconds(),
		time.Since(began).Seconds(),
		figures.Goal(3),
	)
}
