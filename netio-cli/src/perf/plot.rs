//! A sweep as an SVG picture.

use std::error::Error;

use plotters::coord::Shift;
use plotters::prelude::*;
use serde::Serialize;

/// The results of a sweep at one size.
#[derive(Serialize)]
pub struct Row {
    pub provider: String,
    pub size: usize,
    pub zero_copy: bool,
    pub messages_per_s: f64,
    pub bytes_per_s: f64,
    pub rtt_p50_us: f64,
    pub rtt_p99_us: f64,
}

/// Okabe and Ito's colours, which stay distinct for colour-blind readers.
const COLOURS: [RGBColor; 6] = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(0, 158, 115),
    RGBColor(204, 121, 167),
    RGBColor(230, 159, 0),
    RGBColor(0, 0, 0),
];

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

/// One line for each sweep, in two panels.
pub fn draw(sweeps: &[Vec<Row>]) -> Result<String, Box<dyn Error>> {
    let mut svg = String::new();
    {
        let whole = SVGBackend::with_string(&mut svg, (960, 380)).into_drawing_area();
        whole.fill(&WHITE)?;
        let (left, right) = whole.split_horizontally(480);
        panel(&left, "Stream, Gb/s", sweeps, |row| row.bytes_per_s * 8e-9)?;
        panel(&right, "Median round trip, µs", sweeps, |row| row.rtt_p50_us)?;
        whole.present()?;
    }
    Ok(svg)
}

fn bounds(values: impl Iterator<Item = f64>) -> std::ops::Range<f64> {
    let (least, most) =
        values.fold((f64::MAX, 0.0), |(least, most), value| (value.min(least), value.max(most)));
    least.max(1e-6) / 2.0..most.max(1e-6) * 2.0
}

fn size_label(bytes: &f64) -> String {
    match bytes.round() as u64 {
        bytes @ ..1024 => format!("{bytes} B"),
        bytes @ ..0x10_0000 => format!("{} KiB", bytes >> 10),
        bytes => format!("{} MiB", bytes >> 20),
    }
}

fn panel(
    area: &Area<'_>,
    title: &str,
    sweeps: &[Vec<Row>],
    value: fn(&Row) -> f64,
) -> Result<(), Box<dyn Error>> {
    let rows = || sweeps.iter().flatten();
    let sizes = bounds(rows().map(|row| row.size as f64)).log_scale().base(16.0);
    let mut chart = ChartBuilder::on(area)
        .caption(title, ("sans-serif", 20))
        .margin(12)
        .x_label_area_size(40)
        .y_label_area_size(48)
        .build_cartesian_2d(sizes, bounds(rows().map(value)).log_scale())?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .label_style(("sans-serif", 14))
        .x_labels(6)
        .x_desc("message size")
        .x_label_formatter(&size_label)
        .y_label_formatter(&|value| format!("{}", (value * 1e3).round() / 1e3))
        .draw()?;
    for (rows, &colour) in sweeps.iter().filter(|rows| !rows.is_empty()).zip(COLOURS.iter().cycle())
    {
        let points = rows.iter().map(|row| (row.size as f64, value(row)));
        chart
            .draw_series(LineSeries::new(points, colour.filled().stroke_width(2)).point_size(2))?
            .label(&rows[0].provider)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 18, y)], colour.stroke_width(2)));
    }
    let mut legend = chart.configure_series_labels();
    legend
        .position(SeriesLabelPosition::UpperLeft)
        .label_font(("sans-serif", 14))
        .background_style(WHITE.mix(0.8))
        .draw()?;
    Ok(())
}
