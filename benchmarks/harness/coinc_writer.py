"""Writes events as the JSON and the coinc.xml that pipelines send, with their quirks as options."""

import base64
import json

import numpy as np

SINGLE_PRECISION = [
    "snr",
    "coa_phase",
    "mass1",
    "mass2",
    "f_final",
    *(f"spin{n}{axis}" for n in "12" for axis in "xyz"),
]


def gps_text(nanoseconds):
    return f"{nanoseconds // 10**9}.{nanoseconds % 10**9:09d}"


def to_request(event, psd=True, time=False):
    detectors = {}
    for trigger in event.triggers:
        series = trigger.series
        body = detectors[trigger.detector] = {
            "epoch": gps_text(series.epoch_ns),
            "sample_rate": series.sample_rate,
            "snr_real": series.values.real.round(4).tolist(),
            "snr_imag": series.values.imag.round(4).tolist(),
        }
        if time:
            body["time"] = gps_text(trigger.time_ns)
        if psd and trigger.psd:
            values = [float(f"{value:.5g}") for value in trigger.psd.values]
            body["psd"] = {"f0": trigger.psd.f0, "delta_f": trigger.psd.delta_f, "values": values}
    template = {name: value for name, value in vars(event.template).items() if value is not None}
    return {"template": template, "detectors": detectors}


def to_json(event, **options):
    return json.dumps(to_request(event, **options)).encode()


def table(name, rows, old_ids=False):
    def kind(column, value):
        if column.endswith("_id"):
            return "ilwd:char" if old_ids else "int_8s"
        if column in ("search_coinc_type", "table_name"):
            return "char_v" if column == "table_name" else "int_4u"
        if column in SINGLE_PRECISION:
            return "real_4"
        return {str: "lstring", int: "int_4s"}.get(type(value), "real_8")

    def cell(column, value):
        column = column.rpartition(":")[2]
        if old_ids and column.endswith("_id") and value is not None:
            owner = {"event_id": "sngl_inspiral", "coinc_def_id": "coinc_definer"}.get(column, column[:-3])
            value = f"{owner}:{column}:{value}"
        return "" if value is None else f'"{value}"' if isinstance(value, str) else str(value)

    labels = {column: f"{name}:{column.rpartition(':')[2]}" if old_ids else column for column in rows[0]}
    columns = "".join(f'<Column Name="{labels[key]}" Type="{kind(key, value)}"/>\n' for key, value in rows[0].items())
    cells = ",\n".join(",".join(cell(*item) for item in row.items()) for row in rows)
    cells += "," * cells.endswith(",")
    stream = f'<Stream Name="{name}:table" Delimiter="," Type="Local">\n{cells}\n</Stream>'
    return f'<Table Name="{name}:table">\n{columns}{stream}</Table>\n'


def series_element(kind, name, epoch, f0, step, columns, parameter, binary):
    data = np.array([np.arange(len(columns[0])) * step, *columns], "<f8")
    if binary:
        stream = f'<Stream Type="Local" Delimiter=" " Encoding="base64,LittleEndian">{base64.b64encode(data).decode()}'
    else:
        stream = '<Stream Type="Local" Delimiter=" ">\n' + "".join(
            " ".join(f"{v:.9g}" for v in row) + " \n" for row in data.T
        )
    axis, unit = ("Time", "s") if "Time" in kind else ("Frequency", "s^-1")
    return (
        f'<LIGO_LW Name="{kind}"><Time Type="GPS" Name="epoch">{epoch}</Time>\n'
        f'<Param Name="f0:param" Type="real_8" Unit="s^-1">{f0}</Param>\n'
        f'<Array Type="real_8" Name="{name}:array" Unit="">'
        f'<Dim Name="{axis}" Unit="{unit}" Start="{f0}" Scale="{step!r}">{data.shape[1]}</Dim>'
        f'<Dim Name="{axis},Real">{len(data)}</Dim>\n{stream}</Stream></Array>\n{parameter}</LIGO_LW>\n'
    )


def psd_elements(triggers, binary=False):
    return "".join(
        series_element(
            "REAL8FrequencySeries", "psd", 0, t.psd.f0, t.psd.delta_f, [t.psd.values],
            f'<Param Name="instrument:param" Type="lstring">{t.detector}</Param>', binary,
        )
        for t in triggers
        if t.psd
    )  # fmt: skip


def document(body):
    return f"<?xml version='1.0' encoding='utf-8'?>\n<LIGO_LW>\n{body}</LIGO_LW>\n".encode()


def to_xml(
    *events, program="pycbc", conjugate=False, binary=False, old_ids=False, psd=True, series=True, slides=None,
    without=(), cells=None, extra="",
):  # fmt: skip
    """`series` may list detectors. `slides` maps detectors to seconds. `cells` overrides cells of sngl_inspiral."""
    singles, links, arrays, slides = [], [], "", slides or {}
    for number, event in enumerate(events):
        for trigger in event.triggers:
            key, shift = len(singles), round(slides.get(trigger.detector, 0) * 1e9)
            peak = np.conj(trigger.peak) if conjugate else trigger.peak
            seconds, nanoseconds = divmod(int(trigger.time_ns - shift), 10**9)
            template = {
                name: getattr(event.template, name) for name in ("mass1", "mass2", "spin1z", "spin2z", "f_final")
            }
            singles.append(
                {"process:process_id": 0, "event_id": key, "ifo": trigger.detector, "end_time": seconds}
                | {"end_time_ns": nanoseconds, "snr": abs(peak), "coa_phase": np.angle(peak)}
                | {name: None if value is None else float(value) for name, value in template.items()}
                | dict.fromkeys(["spin1x", "spin1y", "spin2x", "spin2y"], 0.0)
                | {"sigmasq": trigger.sigmasq}
                | (cells or {})
            )
            links.append({"coinc_event:coinc_event_id": number, "table_name": "sngl_inspiral", "event_id": key})
            if series is True or trigger.detector in (series or ()):
                values = trigger.series.values.conj() if conjugate else trigger.series.values
                label = ("ilwd:char", f"sngl_inspiral:event_id:{key}") if old_ids else ("int_8s", key)
                arrays += series_element(
                    "COMPLEX8TimeSeries", "snr", gps_text(trigger.series.epoch_ns - shift), 0,
                    1 / trigger.series.sample_rate, [values.real, values.imag],
                    '<Param Name="event_id:param" Type="{}">{}</Param>'.format(*label), binary,
                )  # fmt: skip
    coinc = {"process:process_id": 0, "coinc_definer:coinc_def_id": 0, "time_slide:time_slide_id": 0}
    tables = {
        "process": [{"process_id": 0, "program": program}],
        "coinc_definer": [{"coinc_def_id": 0, "search": "inspiral", "search_coinc_type": 0}],
        "coinc_event": [coinc | {"coinc_event_id": number} for number in range(len(events))],
        "coinc_event_map": links,
        "time_slide": [
            {"time_slide_id": 0, "instrument": name, "offset": float(slides.get(name, 0))}
            for name in sorted({row["ifo"] for row in singles})
        ],
        "sngl_inspiral": singles,
    }
    text = "".join(table(name, rows, old_ids) for name, rows in tables.items() if name not in without)
    return document(text + arrays + (psd_elements(events[0].triggers, binary) if psd else "") + extra)
