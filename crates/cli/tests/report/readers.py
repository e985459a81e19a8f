"""Reads what `tokenroof export` wrote, with the formats' own libraries."""

import sys
from pathlib import Path


def tables(*names):
    """Checks each NAME.parquet against NAME.csv, and prints their numbers of rows."""
    from pyarrow import csv, parquet

    counts = []
    for name in names:
        stored = parquet.read_table(f"{name}.parquet")
        assert {str(kind) for kind in stored.schema.types} - {"float"} == {"int64", "string"}
        options = csv.ConvertOptions(column_types=stored.schema, strings_can_be_null=True)
        assert stored.equals(csv.read_csv(f"{name}.csv", convert_options=options)), name
        counts.append(stored.num_rows)
    print(*counts)


def timeline(path):
    """Prints each slice and counter value behind the names of its tracks."""
    from perfetto.protos.perfetto.trace import perfetto_trace_pb2 as schema

    trace = schema.Trace.FromString(Path(path).read_bytes())
    size = trace.ByteSize()
    trace.DiscardUnknownFields()
    assert trace.ByteSize() == size, "a field is not in the schema"
    names, units, begun = {}, {}, {}
    for packet in trace.packet:
        assert packet.trusted_packet_sequence_id
        track, event = packet.track_descriptor, packet.track_event
        if packet.HasField("track_descriptor"):
            parent = names[track.parent_uuid] + "/" if track.parent_uuid else ""
            names[track.uuid] = parent + track.name
            units[track.uuid] = track.counter.Unit.Name(track.counter.unit)
        elif event.type == event.TYPE_COUNTER:
            uuid = event.track_uuid
            print(names[uuid], packet.timestamp, event.counter_value, units[uuid])
        elif event.type == event.TYPE_SLICE_BEGIN:
            assert begun.setdefault(event.track_uuid, packet) is packet
        else:
            assert event.type == event.TYPE_SLICE_END
            start = begun.pop(event.track_uuid)
            details = [
                f"{detail.name}={getattr(detail, detail.WhichOneof('value'))}"
                for detail in start.track_event.debug_annotations
            ]
            span = start.timestamp, packet.timestamp - start.timestamp
            print(names[event.track_uuid], start.track_event.name, *span, *details)
    assert not begun


{"tables": tables, "timeline": timeline}[sys.argv[1]](*sys.argv[2:])
