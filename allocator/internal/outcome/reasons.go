// Package outcome names what comes of allocation: the reasons of its Events, and its metrics.
package outcome

import (
	"github.com/clusterset/clusterset/internal/kube/reconcile"
	"github.com/clusterset/clusterset/internal/model/routing"
)

// The reasons of the Events that the allocator puts on imports.
const (
	ReasonPoolFull       = "PoolExhausted"
	ReasonNoFamily       = "IPFamilyUnavailable"
	ReasonOverlap        = "PoolOverlapsServiceRange"
	ReasonDenied         = reconcile.ReasonAccessDenied
	ReasonOverQuota      = reconcile.ReasonOverQuota
	ReasonNoLedger       = "IPAddressAPIMissing"
	ReasonConflict       = "AddressConflict"
	ReasonWiped          = "AddressKeepsBeingWiped"
	ReasonHubDown        = "HubUnreachable"
	ReasonHubRestored    = "HubRestored"
	ReasonIgnored        = "SettingIgnored"
	ReasonHubPool        = "HubPoolMismatch"
	ReasonHubRecord      = "HubRecordUnreadable"
	ReasonSameID         = "ClusterIDNotUnique"
	ReasonMismatch       = "AddressDiffersFromClusterset"
	ReasonReplaced       = "AddressReplaced"
	ReasonFreeing        = "AddressNotFreedYet"
	ReasonNameTaken      = "NameTaken"
	ReasonUnroutablePort = "PortNotRoutable"
	ReasonLocalWithoutID = routing.ReasonLocalWithoutID
	ReasonGaveWay        = "AddressGivenUp"
	ReasonNoBackend      = "NoBackend"
	ReasonNotWeighted    = "WeightsNotHonored"
	ReasonNotRouted      = "AddressNotRouted"
	ReasonPolicy         = "TrafficPolicyNotHonored"
	ReasonTerminating    = "NamespaceTerminating"
	ReasonFailed         = "AssignmentFailed"
)
