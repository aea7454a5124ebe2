package backup

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"highwater/internal/batch"
	"highwater/internal/vfs"
	"highwater/internal/vfs/memfs"
)

func sample(t testing.TB) (*Directory, *manifest) {
	dir := inMemory(memfs.New())
	p := partition{Start: 1, End: 6, Epoch: 3, Groups: []groupOffset{{Group: "g", Offset: 2, Epoch: 2}}}
	return dir, compose(t, dir, p, stored(0, 2, batch.None, 1, 2), stored(2, 2, batch.Gzip, 3, 4), stored(4, 3, batch.None, 5, 6))
}

func verify(t testing.TB, dir *Directory) error {
	_, err := Verify(t.Context(), dir, Selection{}, &watcher{})
	return err
}

func TestAnyChangeToAnyFileIsRefusedWithItsName(t *testing.T) {
	dir, m := sample(t)
	paths := []string{dir.join(manifestName)}
	for _, f := range m.Topics[0].Partitions[0].Files {
		paths = append(paths, dir.dataPath(f.Name))
	}
	for _, path := range paths {
		must(t, verify(t, dir))
		intact, err := vfs.ReadFile(dir.fs, path)
		must(t, err)
		changes := [][]byte{append(slices.Clone(intact), '\n'), make([]byte, len(intact)), stored(0, 2, batch.None, 1, 9)}
		for i := range intact {
			flipped := slices.Clone(intact)
			flipped[i] ^= 1 << (i % 8)
			changes = append(changes, flipped, intact[:i])
		}
		for _, changed := range changes {
			must(t, vfs.WriteFileAtomic(dir.fs, path, changed))
			holds(t, verify(t, dir), path)
		}
		must(t, dir.fs.Remove(path))
		holds(t, verify(t, dir), path+" is missing")
		must(t, dir.fs.Mkdir(path))
		holds(t, verify(t, dir), path)
		must(t, dir.fs.Remove(path))
		must(t, vfs.WriteFileAtomic(dir.fs, path, intact))
	}
}

func TestOneErrorNamesAllDamagedFiles(t *testing.T) {
	dir, m := sample(t)
	files := m.Topics[0].Partitions[0].Files
	must(t, dir.fs.Rename(dir.dataPath(files[0].Name), dir.dataPath(files[2].Name)))
	holds(t, verify(t, dir), files[0].Name+" is missing", files[2].Name+" was altered", "nothing was restored")
}

func TestAManifestThatMakesNoSenseIsRefusedDespiteItsChecksum(t *testing.T) {
	for want, spoil := range map[string]func(*manifest, *partition){
		"cannot be the name":        func(_ *manifest, p *partition) { p.Files[0].Name = "../" + p.Files[0].Name },
		"cannot be the name of one": func(_ *manifest, p *partition) { p.Files[1].Name = p.Files[0].Name },
		"out of place":              func(_ *manifest, p *partition) { slices.Reverse(p.Files) },
		"is out of place":           func(_ *manifest, p *partition) { p.End = 5 },
		"leader epoch 3":            func(_ *manifest, p *partition) { p.Epoch = 2 },
		"cannot have":               func(_ *manifest, p *partition) { p.Files[0].Size = 1 << 40 },
		"does not hold the batches": func(_ *manifest, p *partition) { p.Files[0].Records++ },
		"from offset 7 to 6":        func(_ *manifest, p *partition) { p.Start = 7 },
		"is at offset -2":           func(_ *manifest, p *partition) { p.Groups[0].Offset = -2 },
		"use only ASCII":            func(m *manifest, _ *partition) { m.Topics[0].Name = "../t" },
		"is there twice":            func(m *manifest, _ *partition) { m.Topics = append(m.Topics, &topic{Name: "t"}) },
		"has 0 partitions":          func(m *manifest, _ *partition) { m.Topics[0].Partitions = nil },
		"a topic is null":           func(m *manifest, _ *partition) { m.Topics[0] = nil },
	} {
		dir, m := sample(t)
		spoil(m, &m.Topics[0].Partitions[0])
		must(t, dir.writeManifest(manifestName, m))
		holds(t, verify(t, dir), want)
	}
}

func TestANewerFormatIsNotTakenForDamage(t *testing.T) {
	_, m := sample(t)
	data, err := m.encode()
	must(t, err)
	_, err = decodeManifest(bytes.Replace(data, []byte(": 1,"), []byte(": 2,"), 1))
	holds(t, err, "format version 2", "run a newer version")
}

func TestGroupsKeepAnyBytes(t *testing.T) {
	_, m := sample(t)
	text := rapid.OneOf(rapid.String(), rapid.Map(rapid.SliceOf(rapid.Byte()), func(b []byte) string { return string(b) }), rapid.Just("%41\xff%"))
	rapid.Check(t, func(t *rapid.T) {
		g := &m.Topics[0].Partitions[0].Groups[0]
		g.Group, g.Metadata = anyBytes(text.Draw(t, "group")), anyBytes(text.Draw(t, "metadata"))
		data, _ := m.encode()
		if decoded, err := decodeManifest(data); err != nil || !reflect.DeepEqual(decoded, m) {
			t.Fatalf("%v, from %s", err, data)
		}
	})
}

func TestOnlyABackupsOwnDirectoryIsWrittenTo(t *testing.T) {
	for name, want := range map[string]string{"notes.txt": "is not a backup", manifestName: "not the manifest of a Highwater backup"} {
		path := t.TempDir()
		must(t, os.WriteFile(filepath.Join(path, name), []byte("{}\n"), 0o600))
		_, err := Create(path)
		holds(t, err, want)
		names, _ := vfs.OS.ReadDir(path)
		same(t, "the directory", names, []string{name})
		_, err = Create(filepath.Join(path, name))
		holds(t, err, "is a file")
	}
}

func TestABackupExcludesAllOthersFromItsDirectory(t *testing.T) {
	path := filepath.Join(t.TempDir(), "not", "yet")
	writer, err := Create(path)
	must(t, err)
	for _, open := range []func(string) (*Directory, error){Create, Open} {
		_, err = open(path)
		holds(t, err, "in use by another")
	}
	writer.Close()
	for range 2 {
		reader, err := Open(path)
		must(t, err)
		defer reader.Close()
	}
	_, err = Create(path)
	holds(t, err, "in use by another")
}

// FuzzManifest computes the checksum itself, to reach what lies behind it.
func FuzzManifest(f *testing.F) {
	dir, m := sample(f)
	data, _ := m.encode()
	f.Add(data[bytes.IndexByte(data, '\n')+1:])
	f.Fuzz(func(t *testing.T, body []byte) {
		_, _ = decodeManifest(body)
		m, err := decodeManifest(append(headOf(body), body...))
		if err != nil {
			return
		}
		must(t, dir.writeManifest(manifestName, m))
		_, err = dir.finished()
		must(t, err)
		_ = verify(t, dir)
	})
}

// mendBatches returns data with the right checksum in each batch.
func mendBatches(data []byte) []byte {
	const checksumAt, coveredAt = 17, 21
	data = bytes.Clone(data)
	for b, err := range batch.Split(data) {
		if err == nil {
			binary.BigEndian.PutUint32(b[checksumAt:], crc32.Checksum(b[coveredAt:], crc32.MakeTable(crc32.Castagnoli)))
		}
	}
	return data
}

// FuzzDataFile also tries each input with its checksums mended, to reach what lies behind them.
func FuzzDataFile(f *testing.F) {
	intact := []byte(slices.Concat(stored(0, 1, batch.None, 1, 2), stored(5, 1, batch.Zstd, 3)))
	damaged := bytes.Clone(intact)
	damaged[len(damaged)-1] ^= 1
	if batches, err := splitBatches(mendBatches(damaged)); len(batches) != 2 {
		f.Fatalf("a mended file is refused: %v", err)
	}
	f.Add(intact)
	f.Add(damaged)
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, input := range [][]byte{data, mendBatches(data)} {
			batches, err := splitBatches(input)
			if err == nil && !bytes.Equal(slices.Concat(batches...), input) {
				t.Fatalf("%x was cut into %x", input, batches)
			}
			for i, b := range batches {
				if b.Verify() != nil || b.BaseOffset() < 0 || b.NextOffset() <= b.BaseOffset() || i > 0 && b.BaseOffset() < batches[i-1].NextOffset() {
					t.Fatalf("batch %d is damaged or out of order", i)
				}
			}
		}
	})
}
